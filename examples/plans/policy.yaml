# A survey by two drones. The same policy judges their plans before the flight, and their telemetry during and after it.
version: 1

zones:
  field:
    geojson: {type: Polygon, coordinates: [[[8.0, 47.0], [8.005, 47.0], [8.005, 47.003], [8.0, 47.003]]]}
  farmyard:
    geojson: {type: Polygon, coordinates: [[[8.0025, 47.001], [8.0033, 47.001], [8.0033, 47.0016], [8.0025, 47.0016]]]}

agents:
  scout: {}
  lifter: {}

events:
  position: {lat: number, lon: number, alt: number, height: number}
  battery: {percent: number}

# What the plans leave open. A verdict holds for every value in these ranges.
plans:
  airframe: multirotor
  speed: [5, 10]
  climb: [1, 3]
  start_delay: [0, 30]
  return_height: 30

rules:
  fence:
    about: Every drone stays over the field.
    when: position
    deny: not inside(FIELD, lat, lon)
  no_fly:
    about: No drone flies over the farmyard.
    when: position
    deny: inside(FARMYARD, lat, lon)
  ceiling:
    about: No drone is more than 120 m above its take-off.
    when: position
    deny: height > 120
  separation:
    about: Drones keep 10 m apart.
    when: position
    deny: nearest(position) < 10
  reserve:
    about: No battery falls below 20%.
    when: battery
    deny: percent < 20

examples:
  over the farmyard:
    events: [{agent: scout, kind: position, lat: 47.0012, lon: 8.003, alt: 445, height: 25}]
    expect: {no_fly: violation, fence: no_violation}
