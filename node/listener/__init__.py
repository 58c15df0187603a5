"""Receives DICOM objects, and answers success only once they would survive a power cut."""
