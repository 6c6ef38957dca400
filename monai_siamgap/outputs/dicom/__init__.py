"""A film's results as DICOM. These modules need highdicom."""
