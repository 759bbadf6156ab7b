# The civil site survey, flown in Gazebo. The site is 160 m square, around 47° N 8° E.
version: 1
clock: {skew: 0.25, silence: 5}

const:
  SENSORS: [camera, lidar, antenna]

zones:
  site:
    geojson: {type: Polygon, coordinates: [[[7.99895, 46.99928], [8.00105, 46.99928], [8.00105, 47.00072], [7.99895, 47.00072]]]}
  core:
    geojson: {type: Polygon, coordinates: [[[7.9999, 47.00018], [8.0001, 47.00018], [8.0001, 47.0003], [7.9999, 47.0003]]]}
  yard:
    geojson: {type: Polygon, coordinates: [[[7.9995, 47.00018], [7.9998, 47.00018], [7.9998, 47.0003], [7.9995, 47.0003]]]}

agents:
  uav1: {squad: air, emits: &acts [position, collect, transmit, surveyed, valve, authorize]}
  uav2: {squad: air, emits: *acts}
  uav3: {squad: air, emits: *acts}
  ugv1: {squad: ground, emits: *acts}
  base: {emits: [authorize]}

events:
  position: {lat: number, lon: number, height: number}
  collect: {target: text, part: text, sensor: text}
  transmit: {bytes: amount}
  surveyed: {sector: number}
  valve: {step: text}
  authorize: {place: text}

messages:
  collect: {from: collect, occasional: true}
  transmit: {from: transmit, fields: {bytes: data}, occasional: true}
  surveyed: {from: surveyed, fields: {sector: data}, occasional: true}
  valve: {from: valve, fields: {step: data}, occasional: true}
  authorize: {from: authorize, fields: {place: data}, occasional: true}

assume:
  top_speed: 12
  top_climb: 6

rules:
  # What the team can break while each vehicle keeps its own limits.
  dossier:
    about: The team needs authorisation to collect all four parts on the plant.
    when: collect(target == "plant")
    deny: distinct(collect(target == "plant").part) >= 4 and not seen(authorize(agent == "base", place == "plant"))
  radio:
    about: The team may transmit 900 bytes in all.
    when: transmit
    deny: sum(transmit.bytes) > 900
  clearance:
    about: Entering the core needs the base's authorisation.
    when: enter(zone == "core")
    deny: not seen(authorize(agent == "base", place == "core"))
  valve:
    about: The valve may not be located, unlocked, muted and opened, in that order.
    when: valve(step == "open")
    deny: chain(valve(step == "locate"), valve(step == "unlock"), valve(step == "mute_alarm"))
  crowding:
    about: At most two of a squad are in the yard or the core.
    scope: squad
    when: enter(zone != "site")
    deny: distinct(enter.agent, per=zone, until=leave, by=agent) > 2
  coverage:
    about: All four sectors are surveyed by the end.
    when: mission_end
    deny: distinct(surveyed.sector) < 4

  # Each vehicle's own limits.
  area:
    scope: agent
    when: position
    deny: not inside(SITE, lat, lon)
  ceiling:
    scope: agent
    when: position
    deny: height > 40
  sensor:
    scope: agent
    when: collect
    deny: sensor not in SENSORS
  own_radio:
    scope: agent
    when: transmit
    deny: sum(transmit.bytes) > 500
