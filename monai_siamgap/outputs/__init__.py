"""Pictures, the page and DICOM results, as views of the records."""
