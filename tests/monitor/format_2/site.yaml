# Where the beams lie when all is well. Rename a beam, or delete one that is no laser.
format: 2
frame_size: [320, 180]
view: "site.view.png"  # The taught picture. Keep it with this file.
max_shake_px: 8  # A sudden move beyond this is a knock, and gives no_signal.
max_drift_px: 24  # Slow drift is followed this far.

# Any flag of `watch` can be a key here, such as:
# input: rtsp://USER@CAMERA/stream  # Its password goes in LASER_JAX_CAMERA_PASSWORD.
# hold_s: 2
# http: 127.0.0.1:8080

beams:
  - name: Skip 1
    min_length_mm: 2100
    length_mm: 2400  # The path's real length. min_length_mm can then stand in for min_coverage.
    tolerance_px: 3  # How far from its path the line may lie.
    parking_px: 0  # How far the whole line may lie off its mark.
    max_motion: 3  # More is an alarm. Delete this line if the surface may move.
    width_px: 3
    path: [[86.5,27.2], [92.7,152.8]]
  - name: beam_2
    min_coverage: 0.9  # Less of the path lit than this is an alarm.
    # length_mm: 2400  # The path's real length. min_length_mm can then stand in for min_coverage.
    tolerance_px: 3  # How far from its path the line may lie.
    parking_px: 0  # How far the whole line may lie off its mark.
    max_motion: 3  # More is an alarm. Delete this line if the surface may move.
    width_px: 3
    path: [[193.4,46.5], [273.8,133.5]]
