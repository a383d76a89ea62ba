"""Whether data obey dimensional analysis, and what is missing if they do not."""
