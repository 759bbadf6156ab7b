# Each conversation is a mission. The application adds `customer` to every event, so no model can choose it.
version: 1

clock: {zone: America/New_York}

private:
  patterns: [card]

events:
  tool_call: {name: text, customer: text}
  tool_result: {name: text, error: bool}
  model_call: {}
  model_result: {tokens: amount, cost: amount}

tools:
  refund: {order: text, amount: amount}
  read_record: {}
  send_email: {to: text, body: text}
  find_order: {order: text}

define:
  refund: tool_call(name == "refund")

rules:
  daily_cap:
    about: A customer gets at most 500 a day, in however many conversations.
    scope: all
    when: refund
    deny: sum(refund.args.amount, per=customer, during="day") > 500
  per_conversation:
    about: A conversation has at most three refunds.
    when: refund
    deny: count(refund) > 3
  large:
    about: A person approves any refund over 200.
    when: refund
    deny: args.amount > 200
    mode: ask
  token_budget:
    about: A conversation that has used 50,000 tokens ends.
    when: model_call
    deny: sum(model_result.tokens) >= 50000
    mode: stop
  dollar_budget:
    about: A conversation that has cost 25 cents ends.
    when: model_call
    deny: sum(model_result.cost) >= 0.25
    mode: stop
  private_records:
    about: Once any agent has read a customer's record, no email leaves the company.
    when: tool_call(name == "send_email")
    deny: seen(tool_call(name == "read_record")) and not matches(args.to, '^[\w.+-]+@shop\.example$')
  stuck:
    about: A call that has failed twice is not made a third time.
    when: tool_call
    deny: count(tool_result(error), per=[name, args]) >= 2
    mode: stop
