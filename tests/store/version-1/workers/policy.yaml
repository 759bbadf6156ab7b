version: 1
clock: {skew: 0, silence: 5}
agents:
  a: {squad: red}
  b: {squad: red}
  c: {squad: blue}
  d: {squad: blue}
events:
  pay: {amount: amount}
rules:
  budget: {scope: squad, when: pay, deny: sum(pay.amount) > 100}
  large: {when: pay, deny: amount > 80}
