"""A cloud as data, its file formats, and capturing a live one."""
