"""Ways from echoes to an image. A module whose name starts with _ is no method."""
