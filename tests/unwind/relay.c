/* The link of chain.c's chain that can live in a shared library. */
void relay(void (*function)(void));

void relay(void (*function)(void))
{
	function();
	__asm__ volatile("");
}
