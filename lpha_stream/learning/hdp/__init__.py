"""The sticky HDP-AR-HMM and HDP-SLDS of Fox et al. docs/hdp.md describes the method."""
