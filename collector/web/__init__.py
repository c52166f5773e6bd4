"""The web pages. They show the answers that the API gives, and decide nothing themselves."""
