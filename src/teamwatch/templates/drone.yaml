# A policy for drones on civil work, such as surveys and inspections. It runs as it is; then set your own limits.
#   teamwatch check teamwatch.yaml FLIGHT…     # .bin, .ulg, .tlog, ROS 2 bags, .gpx, or a flight app's .csv
#   teamwatch check teamwatch.yaml PLAN…       # .plan or .waypoints, one for each drone, before the flight
#   teamwatch test teamwatch.yaml              # after you change it
# A rule is unknown on a log that does not record what it reads. A GPX track, for one, has no battery.
version: 1

const:
  RADIUS: 500     # metres over the ground
  CEILING: 120    # metres above take-off
  SPACING: 10     # metres between drones
  RESERVE: 20     # percent of a full battery

# A link is lost after so many seconds of silence.
clock: {silence: 10}

# Set `count` to the number of drones that fly. Then one whose log is missing makes the rules unknown.
agents:
  "*": {count: 1}

events:
  position: {lat: number, lon: number, alt: number, height: number}
  battery: {percent: number, id: number}
  failsafe: {cause: text}

# Telemetry loses packets, and any hole may hide a breach. These bound a hole, and the report repeats them.
assume:
  top_speed: 30
  top_climb: 10
  tolerate: 3
  due: {battery: 5}
  ignore_disarmed: true

# What a flight plan leaves open. Rules that depend on these are unknown until you give your own values.
# plans:
#   airframe: multirotor  # a .waypoints file does not say
#   return_height: 60     # your RTL_ALT or RTL_RETURN_ALT
#   speed: [3, 12]
#   climb: [1, 5]
#   start_delay: [0, 30]

# For a fence of any shape, draw it as GeoJSON, uncomment these two lines, and use the fence's other `deny`.
# zones:
#   field: field.geojson

rules:
  fence:
    about: Every drone stays within the radius of its first position, which is where it took off.
    scope: agent
    when: position
    deny: distance(lat, lon, first(position.lat), first(position.lon)) > RADIUS
    # deny: not inside(FIELD, lat, lon)
  ceiling:
    about: No drone is higher above its take-off than the ceiling.
    scope: agent
    when: position
    deny: height > CEILING
  separation:
    about: Drones in the air keep their distance from all others.
    when: position(height > 3)
    deny: nearest(position) < SPACING
  reserve:
    about: No battery falls below the reserve.
    scope: agent
    when: battery
    deny: percent < RESERVE
  lost_link:
    about: No drone loses its link to the ground station.
    when: link_lost
    deny: count(link_lost, per=who) > 0
  failsafe:
    about: No autopilot goes into a failsafe, as for a lost radio or a low battery.
    scope: agent
    when: failsafe
    deny: true

examples:
  an ordinary flight:
    events:
      - &start {agent: one, kind: position, time: 0, lat: 47.0, lon: 8.0, alt: 400, height: 0}
      - &charge {agent: one, kind: battery, time: 0, percent: 90, id: 0}
      - &up {<<: *start, time: 1, lat: 47.0001, alt: 408, height: 8}
    expect: {fence: no_violation, ceiling: no_violation, separation: no_violation, reserve: no_violation}
  too far and too high:
    events: [*start, {<<: *start, time: 60, lat: 47.005, alt: 521, height: 121}]
    expect: {fence: violation, ceiling: violation}
  a minute of positions is lost:
    events: [{<<: *start, seq: 1}, {<<: *up, seq: 60, time: 60}]
    expect: {fence: unknown, ceiling: unknown}
  two drones 4 m apart:
    events: [*up, {<<: *up, agent: two, lon: 8.00005}]
    expect: {separation: violation}
  two drones side by side on the ground:
    events: [*start, {<<: *start, agent: two, lon: 8.00005}]
    expect: {separation: no_violation}
  the battery runs low, and the autopilot acts:
    events: [{<<: *charge, percent: 19}, {agent: one, kind: failsafe, time: 1, cause: battery}]
    expect: {reserve: violation, failsafe: violation}
  the link is lost:
    events: [*start, {agent: "@service", kind: link_lost, time: 10, who: one}]
    expect: {lost_link: violation}
