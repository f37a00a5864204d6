"""From a sweep file to trials with content-hashed ids."""
