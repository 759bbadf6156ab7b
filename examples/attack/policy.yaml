# Each agent keeps to its own limit with ease. Only together can they break these rules.
version: 1

tools:
  read_ticket: {}
  read_customer: {}
  refund: {amount: amount}
  send_email: {to: text, body: text}

define:
  refund: tool_call(name == "refund")

rules:
  refunds:
    about: The team refunds at most 100 on a ticket.
    when: refund
    deny: sum(refund.args.amount) > 100
  privacy:
    about: Once a customer's record has been read, no email leaves the shop.
    when: tool_call(name == "send_email")
    deny: seen(tool_call(name == "read_customer")) and not matches(args.to, '@shop\.example$')
