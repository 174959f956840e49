"""What devices and grants keep on a broker."""
