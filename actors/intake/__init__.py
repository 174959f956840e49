"""From a published or submitted request to the first commit of a mission."""
