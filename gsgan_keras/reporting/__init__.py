"""Sheets, charts, the report and comparisons."""
