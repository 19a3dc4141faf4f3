"""Extracts dates, times, ranges, durations and recurrences from free text.

`expressions.extract_expressions` finds them, and `schedule.resolve_schedule` converts those of one
clause to intervals. The words of each language are in `lexicons/`.
"""
