"""The reasons, in lower case, that the known protocols give for a reply that ended early.

A gateway may pass one provider's reason on in another's protocol, so every reader knows them all.
"""

BROKEN = ("error", "abort", "insufficient_system_resource", "pause_turn")
OUT_OF_TOKENS = ("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
FILTERED = (
    *("content_filter", "content-filter", "content_filtered"),  # OpenAI, Vercel's AI SDK and Bedrock
    "refusal",  # Anthropic
    *("safety", "recitation", "blocklist", "prohibited_content", "spii"),  # Gemini
)
