"""From files to tables: archives, text, workbooks, Parquet and JSON."""
