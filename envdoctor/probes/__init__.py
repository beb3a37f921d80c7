"""Read this machine into a Snapshot, importing no package of the user."""
