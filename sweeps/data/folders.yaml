# @package _global_
# Your own images: set data.source, and data.targets unless the source has domains to leave out in turn.
data:
  size: 32
