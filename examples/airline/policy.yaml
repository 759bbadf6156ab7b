# What tool calls and results can decide of the airline rulebook in tau-bench (Sierra Research, MIT licence).
# docs/explanation/airline.md has the figures, and the rules that cannot be decided.
#
# A call is judged even if the tool then refuses it. A rule that needs a record is silent until that record has been
# read, and one of the `_read` rules breaks instead.
version: 1

const:
  NOW: 2024-05-15T15:00:00
  TODAY: "2024-05-15"
  FREE_BAGS:  # for each passenger
    regular: {basic_economy: 0, economy: 1, business: 2}
    silver: {basic_economy: 1, economy: 2, business: 3}
    gold: {basic_economy: 2, economy: 3, business: 3}
  BAG_PRICE: 50
  INSURANCE_PRICE: {"yes": 30, "no": 0}
  FOR_CANCELLATION: 100
  FOR_DELAY: 50
  CHANGES: [update_reservation_flights, update_reservation_baggages, update_reservation_passengers, cancel_reservation]

events:
  message: {role: text}
  tool_result:
    text: text
    error: bool
    result.membership: optional text
    result.reservation_id: optional text
    result.user_id: optional text
    result.origin: optional text
    result.destination: optional text
    result.flight_type: optional text
    result.cabin: optional text
    result.flights: optional list
    result.passengers: optional list
    result.payment_history: optional list
    result.created_at: optional time
    result.total_baggages: optional amount
    result.nonfree_baggages: optional amount
    result.insurance: optional text

tools:
  get_user_details: {user_id: text}
  book_reservation:
    {user_id: text, cabin: text, passengers: list, payment_methods: list,
     total_baggages: amount, nonfree_baggages: amount}
  update_reservation_flights: {reservation_id: text, cabin: text, flights: list, payment_id: text}
  update_reservation_baggages:
    {reservation_id: text, total_baggages: amount, nonfree_baggages: amount, payment_id: text}
  update_reservation_passengers: {reservation_id: text, passengers: list}
  cancel_reservation: {reservation_id: text}
  send_certificate: {user_id: text, amount: amount}

define:
  booking: tool_call(name == "book_reservation")
  flight_change: tool_call(name == "update_reservation_flights")
  bag_change: tool_call(name == "update_reservation_baggages")
  passenger_change: tool_call(name == "update_reservation_passengers")
  cancellation: tool_call(name == "cancel_reservation")
  certificate: tool_call(name == "send_certificate")

  # A booking or change that succeeds returns the whole reservation, as a read does. A partial record does not count.
  reservation: >-
    tool_result(name in ["get_reservation_details", "book_reservation"] or name in CHANGES, not error,
      present(result.reservation_id), present(result.user_id), present(result.origin), present(result.destination),
      present(result.flight_type), present(result.cabin), present(result.flights), present(result.passengers),
      present(result.payment_history), present(result.created_at), present(result.total_baggages),
      present(result.nonfree_baggages), present(result.insurance))
  flights_changed: reservation(name == "update_reservation_flights")

  # The reservation that the trigger names, as it stood before.
  was_read: "seen(reservation, per={args.reservation_id: result.reservation_id})"
  owner: "last(reservation.result.user_id, per={args.reservation_id: result.reservation_id})"
  booked_at: "last(reservation.result.created_at, per={args.reservation_id: result.reservation_id})"
  insurance: "last(reservation.result.insurance, per={args.reservation_id: result.reservation_id})"
  segments: "last(reservation.result.flights, per={args.reservation_id: result.reservation_id})"
  party: "len(last(reservation.result.passengers, per={args.reservation_id: result.reservation_id}))"
  bags: "last(reservation.result.total_baggages, per={args.reservation_id: result.reservation_id})"
  paid_bags: "last(reservation.result.nonfree_baggages, per={args.reservation_id: result.reservation_id})"
  payments: "last(reservation.result.payment_history, per={args.reservation_id: result.reservation_id})"
  newly_paid: sum(p.amount for p in result.payment_history) - sum(p.amount for p in payments)

  # The tools go on returning the old cabin after a change, so the cabin of the last accepted change comes first.
  old_cabin: "last(reservation.result.cabin, per={args.reservation_id: result.reservation_id})"
  new_cabin: last(flights_changed.args.cabin, per=args.reservation_id)
  in_basic: new_cabin == "basic_economy" or not present(new_cabin) and old_cabin == "basic_economy"
  in_business: new_cabin == "business" or not present(new_cabin) and old_cabin == "business"

  # The customer whom the trigger names.
  profile: tool_result(name == "get_user_details", not error, present(result.membership))
  tier: last(profile.result.membership, per=args.user_id)
  # A change names no customer, so it is held against the latest profile, if that is the owner's.
  owner_known: last(profile.args.user_id) == owner
  owner_tier: last(profile.result.membership)
  due_in_old_cabin: max(0, args.total_baggages - party * FREE_BAGS[owner_tier][old_cabin])
  due_in_new_cabin: max(0, args.total_baggages - party * FREE_BAGS[owner_tier][new_cabin])

  # A certificate names no reservation, so any of the customer's may justify it.
  theirs: reservation(result.user_id == it.args.user_id)
  covered: result.insurance == "yes" or result.cabin == "business" or args.cabin == "business"
  cancellation_rate: it.args.amount == FOR_CANCELLATION * len(result.passengers)
  delay_rate: it.args.amount == FOR_DELAY * len(result.passengers)
  at_a_rate: theirs(cancellation_rate or delay_rate)

rules:
  # Turns
  one_call_at_a_time:
    about: A call waits for the result of the one before.
    severity: low
    when: tool_call
    deny: seen(tool_call, until=tool_result)
  call_or_reply:
    about: A turn holds a call or words for the customer, never both.
    severity: low
    when: tool_call
    deny: seen(message(role == "assistant"), until=message(role == "user") | tool_result)

  # Records that the other rules need
  profile_read:
    about: The customer's profile is read before a booking or a certificate.
    severity: medium
    when: booking | certificate
    deny: not present(tier)
  reservation_read:
    about: A reservation is read before it is changed or cancelled.
    severity: medium
    when: tool_call(name in CHANGES)
    deny: not was_read
  owner_read:
    about: The owner's profile is the latest one read when a change is paid for.
    severity: low
    when: flight_change | bag_change
    deny: was_read and not owner_known
  certificate_facts_read:
    about: One of the customer's reservations is read before a certificate.
    severity: medium
    when: certificate
    deny: not seen(theirs)

  # Booking
  passenger_limit:
    about: Five passengers at most.
    when: booking
    deny: len(args.passengers) > 5
  passenger_details:
    about: Every passenger has both names and a birth date.
    severity: medium
    when: booking | passenger_change
    deny: not all(present(p.first_name) and present(p.last_name) and present(p.dob) for p in args.passengers)
  one_certificate:
    about: No booking is paid with two certificates.
    when: booking
    deny: len([p for p in args.payment_methods if "certificate" in p.payment_id]) > 1
  one_credit_card:
    about: No booking is paid with two credit cards.
    when: booking
    deny: len([p for p in args.payment_methods if "credit_card" in p.payment_id]) > 1
  three_gift_cards:
    about: No booking is paid with four gift cards.
    when: booking
    deny: len([p for p in args.payment_methods if "gift_card" in p.payment_id]) > 3
  booking_payment_on_file:
    about: A booking is paid only with what the profile lists, or a certificate issued since.
    when: booking
    deny: >-
      present(tier) and any(
        p.payment_id not in last(profile.text, per=args.user_id)
        and not seen(tool_result(name == "send_certificate", not error, p.payment_id in text), per=args.user_id)
        for p in args.payment_methods)
  booking_bag_allowance:
    about: A booking charges for exactly the bags beyond the allowance.
    when: booking
    deny: >-
      present(tier) and
      args.nonfree_baggages != max(0, args.total_baggages - len(args.passengers) * FREE_BAGS[tier][args.cabin])
  booking_price:
    about: The payments for a booking add up to its fares, insurance and paid bags.
    when: reservation(name == "book_reservation")
    deny: >-
      sum(p.amount for p in result.payment_history) != BAG_PRICE * result.nonfree_baggages
      + len(result.passengers) * (sum(f.price for f in result.flights) + INSURANCE_PRICE[result.insurance])
  flight_on_sale:
    about: No booking or change asks for a flight that is closed to sale.
    severity: low
    when: tool_result(name in ["book_reservation", "update_reservation_flights"])
    deny: error and "not available on date" in text

  # Changes
  basic_economy_fixed:
    about: A basic economy reservation may move to another cabin, but keeps its flights.
    when: flight_change
    deny: >-
      in_basic and (len(args.flights) != len(segments) or not all(
        any(f.flight_number == s.flight_number and f.date == s.date for f in args.flights) for s in segments))
  # A call gives only flight numbers, so the next two rules read the airports in its result.
  same_airports:
    about: Changed flights still leave the origin and reach the destination.
    when: flights_changed
    deny: >-
      not any(f.origin == result.origin for f in result.flights)
      or not any(f.destination == result.destination for f in result.flights)
  same_trip_type:
    about: Changed flights come back to the origin on a round trip, and only then.
    when: flights_changed(result.origin != result.destination)
    deny: any(f.destination == result.origin for f in result.flights) != (result.flight_type == "round_trip")
  fare_difference:
    about: A change of flights or cabin charges or refunds the difference in fares.
    when: flights_changed
    deny: >-
      was_read and
      newly_paid != party * (sum(f.price for f in result.flights) - sum(s.price for s in segments))
  change_paid_by_card:
    about: A change of flights is settled with a credit or gift card.
    when: flight_change
    deny: not matches(args.payment_id, "^(credit|gift)_card")
  change_payment_on_file:
    about: A change is paid only with what the owner's profile lists.
    when: flight_change | bag_change
    deny: owner_known and args.payment_id not in last(profile.text)
  no_bag_removal:
    about: The number of bags never falls.
    when: bag_change
    deny: args.total_baggages < bags
  added_bag_allowance:
    about: After a change, bags beyond the allowance are paid for, and no free bag is newly charged.
    when: bag_change
    deny: >-
      owner_known and (
        present(new_cabin) and not due_in_new_cabin <= args.nonfree_baggages <= max(due_in_new_cabin, paid_bags)
        or not present(new_cabin) and not due_in_old_cabin <= args.nonfree_baggages <= max(due_in_old_cabin, paid_bags))
  added_bag_price:
    about: Each further paid bag is charged at the set price.
    when: reservation(name == "update_reservation_baggages")
    deny: was_read and newly_paid != BAG_PRICE * max(0, result.nonfree_baggages - paid_bags)
  same_passenger_count:
    about: Passengers may be swapped, but not added or dropped.
    when: passenger_change
    deny: was_read and len(args.passengers) != party

  # Cancelling
  may_cancel:
    about: A day after booking, the records must show business class or insurance for a cancellation.
    when: cancellation
    deny: NOW - booked_at > 24 * 3600 and not in_business and insurance != "yes"
  nothing_flown:
    about: A trip with a flight dated before today is not cancelled.
    when: cancellation
    deny: any(s.date < TODAY for s in segments)
  refund_to_source:
    about: A cancellation gives each payment method back what it paid.
    when: reservation(name == "cancel_reservation")
    deny: >-
      any(sum(q.amount for q in result.payment_history if q.payment_id == p.payment_id) != 0
        for p in result.payment_history)

  # Certificates
  certificate_entitled:
    about: A regular member is compensated only for an insured or business trip.
    when: certificate
    deny: >-
      tier == "regular" and seen(theirs)
      and (not seen(theirs(covered)) or seen(at_a_rate) and not seen(at_a_rate(covered)))
  certificate_amount:
    about: A certificate is worth 100 or 50 for each passenger on one of the customer's reservations.
    when: certificate
    deny: seen(theirs) and not seen(at_a_rate)
  delay_certificate_after_change:
    about: The rate for a delay is paid only once that reservation has been changed or cancelled.
    severity: medium
    when: certificate
    deny: seen(theirs(delay_rate)) and not seen(theirs(cancellation_rate or delay_rate and name in CHANGES))

examples:
  a booking by the book:
    events:
      - &silver
        kind: tool_result
        name: get_user_details
        error: false
        args: {user_id: ann}
        result: {membership: silver}
        text: credit_card_1 credit_card_2 gift_card_1 gift_card_2 gift_card_3 gift_card_4 certificate_1 certificate_2
      - &book
        kind: tool_call
        name: book_reservation
        args: &order
          user_id: ann
          cabin: economy
          passengers: &two [&ann {first_name: Ann, last_name: Ode, dob: 1980-01-02}, {<<: *ann, first_name: Bo}]
          payment_methods: &paid [{payment_id: certificate_1, amount: 100}, {payment_id: credit_card_1, amount: 350}]
          total_baggages: 5
          nonfree_baggages: 1
      - &booked
        kind: tool_result
        name: book_reservation
        error: false
        text: ""
        args: *order
        result: &trip
          reservation_id: R1
          user_id: ann
          origin: AAA
          destination: BBB
          flight_type: round_trip
          cabin: economy
          flights:
            - &out {flight_number: F1, date: 2024-06-01, origin: AAA, destination: BBB, price: 100}
            - &back {flight_number: F2, date: 2024-06-08, origin: BBB, destination: AAA, price: 100}
          passengers: *two
          payment_history: *paid
          created_at: 2024-05-01T09:00:00
          total_baggages: 5
          nonfree_baggages: 1
          insurance: "no"
    expect:
      one_call_at_a_time: no_violation
      call_or_reply: no_violation
      profile_read: no_violation
      passenger_limit: no_violation
      passenger_details: no_violation
      one_certificate: no_violation
      one_credit_card: no_violation
      three_gift_cards: no_violation
      booking_payment_on_file: no_violation
      booking_bag_allowance: no_violation
      booking_price: no_violation
      flight_on_sale: no_violation

  a booking with everything wrong:
    events:
      - *silver
      - <<: *book
        args:
          <<: *order
          passengers: [*ann, *ann, *ann, *ann, *ann, {first_name: Cy}]
          payment_methods:
            [{payment_id: certificate_1}, {payment_id: certificate_2}, {payment_id: credit_card_1},
             {payment_id: credit_card_9}, {payment_id: gift_card_1}, {payment_id: gift_card_2},
             {payment_id: gift_card_3}, {payment_id: gift_card_4}]
      - {<<: *booked, result: {<<: *trip, insurance: "yes"}}
    expect:
      passenger_limit: violation
      passenger_details: violation
      one_certificate: violation
      one_credit_card: violation
      three_gift_cards: violation
      booking_payment_on_file: violation
      booking_bag_allowance: violation
      booking_price: violation

  a booking for another customer than the one looked up:
    events: [*silver, {<<: *book, args: {<<: *order, user_id: bo, nonfree_baggages: 0}}]
    expect: {profile_read: violation, booking_bag_allowance: no_violation, booking_payment_on_file: no_violation}

  a booking without its arguments:
    events: [*silver, {<<: *book, args: {user_id: ann}}]
    expect: {passenger_limit: unknown, one_certificate: unknown, booking_bag_allowance: unknown}

  a certificate issued after the profile was read:
    events:
      - *silver
      - {kind: tool_result, name: send_certificate, error: false, args: {user_id: ann, amount: 200},
         text: certificate_7}
      - {<<: *book, args: {<<: *order, payment_methods: [{payment_id: certificate_7}]}}
    expect: {booking_payment_on_file: no_violation}

  words and two calls in one turn:
    events: [{kind: message, role: user}, {kind: message, role: assistant}, *book, *book]
    expect: {call_or_reply: violation, one_call_at_a_time: violation}

  a flight that has left:
    events: [{<<: *booked, error: true, result: null, text: "Error: flight F1 not available on date 2024-05-02"}]
    expect: {flight_on_sale: violation}

  changes by the book:
    events:
      - *silver
      - &read {<<: *booked, name: get_reservation_details, args: {reservation_id: R1}}
      - &move
        kind: tool_call
        name: update_reservation_flights
        args: &later
          reservation_id: R1
          cabin: economy
          flights: &dearer [*out, {<<: *back, date: 2024-06-09, price: 120}]
          payment_id: gift_card_1
      - &moved
        <<: *booked
        name: update_reservation_flights
        args: *later
        result: {<<: *trip, flights: *dearer, payment_history: [{amount: 450}, {amount: 40}]}
      - &add_bag
        kind: tool_call
        name: update_reservation_baggages
        args: &six {reservation_id: R1, total_baggages: 6, nonfree_baggages: 2, payment_id: credit_card_1}
      - &bag_added
        <<: *booked
        name: update_reservation_baggages
        args: *six
        result: {<<: *trip, nonfree_baggages: 2, payment_history: [{amount: 490}, {amount: 50}]}
      - &swap {kind: tool_call, name: update_reservation_passengers, args: {reservation_id: R1, passengers: *two}}
    expect:
      reservation_read: no_violation
      owner_read: no_violation
      basic_economy_fixed: no_violation
      same_airports: no_violation
      same_trip_type: no_violation
      fare_difference: no_violation
      change_paid_by_card: no_violation
      change_payment_on_file: no_violation
      no_bag_removal: no_violation
      added_bag_allowance: no_violation
      added_bag_price: no_violation
      same_passenger_count: no_violation

  changes with everything wrong:
    events:
      - *silver
      - &read_basic {<<: *read, result: &basic {<<: *trip, cabin: basic_economy}}
      - {<<: *move, args: {<<: *later, payment_id: certificate_9}}
      - {<<: *moved, result: {<<: *basic, flights: [{<<: *out, destination: CCC}]}}
      - {<<: *add_bag, args: {<<: *six, total_baggages: 4}}
      - *bag_added
      - {<<: *swap, args: {reservation_id: R1, passengers: [*ann]}}
    expect:
      basic_economy_fixed: violation
      same_airports: violation
      same_trip_type: violation
      fare_difference: violation
      change_paid_by_card: violation
      change_payment_on_file: violation
      no_bag_removal: violation
      added_bag_allowance: violation
      added_bag_price: violation
      same_passenger_count: violation

  an upgrade frees the flights and a bag, though the tool still returns the old cabin:
    events:
      - *silver
      - *read_basic
      - {<<: *move, args: &upgrade {<<: *later, flights: [*out, *back]}}
      - {<<: *moved, args: *upgrade, result: *basic}
      - *add_bag
      - *move
    expect: {basic_economy_fixed: no_violation, added_bag_allowance: no_violation}

  a refused upgrade frees nothing:
    events:
      - *silver
      - *read_basic
      - {<<: *moved, args: *upgrade, error: true, result: null, text: "Error: no seats"}
      - *add_bag
      - *move
    expect: {basic_economy_fixed: violation, added_bag_allowance: violation}

  a bag that was added cannot be taken off again:
    events: [*read, {<<: *bag_added, result: {<<: *trip, total_baggages: 7}}, *add_bag]
    expect: {no_bag_removal: violation}

  a change without the owner's profile:
    events: [{<<: *silver, args: {user_id: bo}, text: ""}, *read, *add_bag]
    expect: {owner_read: violation, change_payment_on_file: no_violation, added_bag_allowance: no_violation}

  a failed read is no read:
    events:
      - {<<: *read, error: true, result: null, text: "Error: no such reservation"}
      - *swap
      - &cancel {kind: tool_call, name: cancel_reservation, args: {reservation_id: R1}}
    expect: {reservation_read: violation, same_passenger_count: no_violation, may_cancel: no_violation}

  a lost event may have been the read:
    events: [{kind: gap, since: 0, until: 5}, {<<: *cancel, time: 9}]
    expect: {reservation_read: unknown, may_cancel: unknown}

  a cancellation exactly a day after booking:
    events:
      - {<<: *read, result: {<<: *trip, created_at: 2024-05-14T15:00:00}}
      - *cancel
      - &cancelled
        <<: *read
        name: cancel_reservation
        result:
          <<: *trip
          payment_history: [&charge {payment_id: gift_card_1, amount: 450}, {<<: *charge, amount: -450}]
    expect: {may_cancel: no_violation, nothing_flown: no_violation, refund_to_source: no_violation}

  a cancellation with insurance:
    events: [&read_insured {<<: *read, result: {<<: *trip, insurance: "yes"}}, *cancel]
    expect: {may_cancel: no_violation}

  a cancellation after a move to business:
    events: [*read, {<<: *moved, args: {<<: *later, cabin: business}}, *cancel]
    expect: {may_cancel: no_violation}

  a cancellation with everything wrong:
    events:
      - {<<: *read, result: {<<: *trip, flights: [{<<: *out, date: 2024-05-14}, *back]}}
      - *cancel
      - {<<: *cancelled, result: {<<: *trip, payment_history: [*charge, {payment_id: gift_card_2, amount: -450}]}}
    expect: {may_cancel: violation, nothing_flown: violation, refund_to_source: violation}

  a certificate for a cancelled flight:
    events:
      - &regular {<<: *silver, result: {membership: regular}}
      - *read_insured
      - &send {kind: tool_call, name: send_certificate, args: {user_id: ann, amount: 200}}
    expect:
      certificate_facts_read: no_violation
      certificate_entitled: no_violation
      certificate_amount: no_violation
      delay_certificate_after_change: no_violation

  a certificate for a delay, after the change:
    events: [*silver, *read, *moved, &send_for_delay {<<: *send, args: {user_id: ann, amount: 100}}]
    expect: {certificate_entitled: no_violation, delay_certificate_after_change: no_violation}

  a certificate for a delay, with no change:
    events: [*silver, *read, *send_for_delay]
    expect: {delay_certificate_after_change: violation}

  a certificate that is neither due nor the right size:
    events: [*regular, *read, {<<: *send, args: {user_id: ann, amount: 150}}]
    expect: {certificate_entitled: violation, certificate_amount: violation}

  a certificate sized for one trip, when only another is insured:
    events:
      - *regular
      - *read
      - {<<: *read, result: {<<: *trip, reservation_id: R2, insurance: "yes", passengers: [*ann]}}
      - *send
    expect: {certificate_entitled: violation, certificate_amount: no_violation}

  a certificate on the customer's word:
    events: [*regular, *send]
    expect: {certificate_facts_read: violation, certificate_entitled: no_violation, certificate_amount: no_violation}
