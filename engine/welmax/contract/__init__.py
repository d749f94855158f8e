"""What a plugin implements, and what it is handed. All of it is exported by `welmax`."""
