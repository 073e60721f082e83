"""Results as a page, and as tables for papers and spreadsheets."""
