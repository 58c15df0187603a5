"""A study in, an assessment and its DICOM objects out."""
