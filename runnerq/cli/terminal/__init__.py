"""Reading what users type, and printing what they see."""
