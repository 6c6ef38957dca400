"""Findings as a table, a report and DICOM."""
