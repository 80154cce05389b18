"""An agent's memory in a folder of Markdown files, and the MCP server over it."""
