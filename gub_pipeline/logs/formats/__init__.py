"""One module for each file format. Each turns a file into tables of text cells."""
