"""What happens around a request: which contest and user it is for, and what it sends."""
