"""The web pages. They show the answers that the API gives, and judge nothing themselves."""
