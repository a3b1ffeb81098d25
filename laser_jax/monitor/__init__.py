"""Teaching a site where its beams lie, watching them, and telling the control room."""
