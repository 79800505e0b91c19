"""Reports on tokenizers: `sampling` reads text, `measuring` makes `figures`, and `page` draws them."""
