// Package version names the release that a program was built from.
package version

// Number is printed by --version. The Makefile and the packages read it from here.
const Number = "0.2.0"
