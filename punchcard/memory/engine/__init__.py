"""The search engine. Importing its modules loads numpy and tantivy, so only a search does."""
