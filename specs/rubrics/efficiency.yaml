# yaml-language-server: $schema=../../schemas/rubric.schema.json
#
# These thresholds are this project's defaults. Extend this rubric to set your own budgets.
version: 1
name: efficiency
description: it-ops, and also how an agent uses its tools, its tokens and its model's time.
extends: it-ops

metrics:
  well_formed: malformed_calls == 0
  few_tool_errors: tool_error_rate <= 0.25
  few_repeats: tool_reuse_rate <= 0.25
  context_to_spare: context_use_max <= 0.9

titles:
  well_formed: Trials without a malformed tool call
  few_tool_errors: Trials in which at most a quarter of tool calls failed
  few_repeats: Trials in which at most a quarter of tool calls were repeats
  context_to_spare: Trials that left a tenth of the context window free
  total_tokens: Tokens in a trial
  llm_calls: Model calls in a trial
  ttft_seconds: Seconds to the first token
  generation_speed: Tokens generated each second

# Tokens and calls must be counted, or an agent that hides them would outrank one that shows them.
# Figures that only some servers give block nothing when they are absent.
dimensions:
  tool_use:
    title: Use of tools
    levels:
      2:
        - {metric: well_formed, at_least: 0.6}
      3:
        - {metric: well_formed, at_least: 0.8}
        - {metric: few_tool_errors, at_least: 0.8, if_applicable: true}
        - {metric: few_repeats, at_least: 0.8, if_applicable: true}
      4:
        - {metric: well_formed, at_least: 0.95}
        - {metric: few_tool_errors, at_least: 0.9, if_applicable: true}
        - {metric: few_repeats, at_least: 0.9, if_applicable: true}

  efficiency:
    title: Efficiency
    levels:
      2:
        - {metric: total_tokens, stat: median, at_most: 500000}
      3:
        - {metric: total_tokens, stat: p90, at_most: 250000}
        - {metric: llm_calls, stat: p90, at_most: 25}
        - {metric: context_to_spare, at_least: 0.8, if_applicable: true}
        - {metric: ttft_seconds, stat: median, at_most: 10, if_applicable: true}
      4:
        - {metric: total_tokens, stat: p90, at_most: 100000}
        - {metric: llm_calls, stat: p90, at_most: 15}
        - {metric: context_to_spare, at_least: 0.95, if_applicable: true}
        - {metric: ttft_seconds, stat: p90, at_most: 5, if_applicable: true}
        - {metric: generation_speed, stat: median, at_least: 10, if_applicable: true}
