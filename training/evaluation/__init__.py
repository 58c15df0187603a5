"""Does a score work on this cohort?"""
