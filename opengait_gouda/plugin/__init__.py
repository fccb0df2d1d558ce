"""The only code that touches OpenGait."""
