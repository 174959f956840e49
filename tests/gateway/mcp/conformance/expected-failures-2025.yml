# docs/guides/mcp.md gives the reason for each.
server:
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  - completion-complete
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  - logging-set-level
  - tools-call-with-logging
  - tools-call-sampling
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  - server-sse-polling
