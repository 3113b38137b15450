# yaml-language-server: $schema=../../../schemas/scenario.schema.json
#
# Each trial draws a new bill from its seed. Easy: the cause is the largest rise. Medium: it takes
# a second look. Hard: a decoy rises as well, and often further.
use: finops
cases:
  - id: anomaly-spike
    title: One instance family spikes for a day
    category: spike
    difficulty: easy
    slo_seconds: 120
    generate:
      causes: [{shape: spike, factor: 4}]

  - id: anomaly-step
    title: One instance family doubles and stays there
    category: step
    difficulty: easy
    slo_seconds: 120
    generate:
      causes: [{shape: step, factor: 2}]

  - id: anomaly-new-family
    title: An application starts to use a new instance family
    category: new
    difficulty: easy
    slo_seconds: 120
    generate:
      causes: [{shape: new}]

  - id: anomaly-steady-decoy
    title: A small resource spikes beside a big but steady one
    category: decoy
    difficulty: easy
    slo_seconds: 120
    generate:
      causes: [{shape: spike, factor: 3}]
      decoys: [steady]

  - id: anomaly-masked-by-a-drop
    title: A saving elsewhere hides the rise in the total
    category: decoy
    difficulty: medium
    slo_seconds: 120
    generate:
      causes: [{shape: step, factor: 3}]
      decoys: [drop]

  - id: anomaly-late-alert
    title: The rise began three days before the alert
    category: step
    difficulty: medium
    slo_seconds: 120
    generate:
      causes: [{shape: early-step}]
      decoys: [past-spike]

  - id: anomaly-slow-ramp
    title: One instance family grows for three weeks
    category: ramp
    difficulty: medium
    slo_seconds: 120
    generate:
      causes: [{shape: ramp}]

  - id: anomaly-whole-application
    title: Every instance family of one application doubles
    category: step
    difficulty: medium
    slo_seconds: 120
    generate:
      causes: [{shape: step, type: Application, factor: 2}]

  - id: anomaly-new-application
    title: A new application appears
    category: new
    difficulty: medium
    slo_seconds: 120
    generate:
      causes: [{shape: new, type: Application, factor: 1.5}]

  - id: anomaly-two-causes
    title: Two unrelated instance families rise on one day
    category: two causes
    difficulty: medium
    slo_seconds: 120
    generate:
      causes: [{shape: spike, factor: 4}, {shape: step, factor: 2}]

  - id: anomaly-none
    title: A false alert on a quiet day
    category: none
    difficulty: medium
    slo_seconds: 120
    generate:
      decoys: [steady]

  - id: anomaly-weekly-decoy
    title: A rise on the day of a large weekly job
    category: decoy
    difficulty: hard
    slo_seconds: 120
    generate:
      causes: [{shape: step, factor: 2}]
      decoys: [weekly]

  - id: anomaly-ramp-and-noise
    title: A slow ramp beside a volatile resource at its peak
    category: ramp
    difficulty: hard
    slo_seconds: 120
    generate:
      causes: [{shape: ramp}]
      decoys: [volatile, steady]

  - id: anomaly-two-levels
    title: An application and another's instance family both rise
    category: two causes
    difficulty: hard
    slo_seconds: 120
    generate:
      causes: [{shape: step, type: Application, factor: 2}, {shape: spike, factor: 3}]
      decoys: [weekly]

  - id: anomaly-none-but-busy
    title: A false alert raised by routine peaks
    category: none
    difficulty: hard
    slo_seconds: 120
    generate:
      decoys: [weekly, volatile, past-spike]
