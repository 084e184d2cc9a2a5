"""The HTTP API with its web page, and the MCP server."""
