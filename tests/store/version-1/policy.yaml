version: 1
agents: {a: {}, b: {}}
events: {pay: {amount: amount}, enter: {zone: text}}
reported: [enter]
rules:
  budget: {when: pay, deny: sum(pay.amount) > 100}
  core: {when: enter, deny: zone == "core"}
