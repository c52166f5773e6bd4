"""What Hopwatch can be asked to do. Each operation serves the API, the command line and the pages."""
