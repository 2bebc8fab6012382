/* Symbols at known offsets from the start of .text, for any processor. */
	.macro function name, size
	.type \name, %function
	.size \name, \size
\name:
	.endm

	.text
	.weak a_weak_name_that_is_long
	.globl __underscored_name, short, chosen, bare, last
	function a_weak_name_that_is_long, 32
	function a_local_name_that_is_long, 32
	function __underscored_name, 32
	function short, 32
	function chosen, 32
	.space 16
inner_label:
	.space 32 /* the second half is a gap */
	function bare, 0
	.space 32
	function last, 16
	.space 16
