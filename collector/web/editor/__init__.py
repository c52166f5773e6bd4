"""The contract editor. Its only state is the text, which travels with each request."""
