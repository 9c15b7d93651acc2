"""Questions answered by evaluating: comparing, ranking, bounding, planning, monitoring."""
