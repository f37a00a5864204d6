"""`oodcast check`: whether a machine or a cluster gives right results, and how fast."""
