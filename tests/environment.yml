# The programs in which the tests look at pictures and reports. Only ./run-tests installs them.
name: regraft-viewers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - graphviz
  - firefox
  - geckodriver
  # Firefox loads these even without a screen, and its package does not ask for them.
  - gtk3
  - alsa-lib
  - dbus
  - xorg-libxcomposite
  - xorg-libxcursor
  - xorg-libxdamage
  - xorg-libxi
  - xorg-libxrandr
