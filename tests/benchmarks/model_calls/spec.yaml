version: 1
name: model-calls
scenarios:
  - use: replay
    cases:
      - id: incident
        goal: Resolve the incident.
        tools:
          get_alerts:
            description: List the firing alerts.
            parameters: {namespace: string}
            returns: checkout error rate above 5%
        expect: {contains: RESOLVED}
backends:
  mock: {use: openai, base_url: "${MOCK_BASE_URL}", model: agent}
agents:
  agent: {use: react, backend: mock}
