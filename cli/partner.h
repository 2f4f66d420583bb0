/* A statically linked command cannot load NVIDIA's libraries, so it hands work for a GPU to its partner, lowtide-cuda.
 */
#ifndef CLI_PARTNER_H
#define CLI_PARTNER_H

/* Replaces the process with the partner in the same folder. Returns if there is none, or if this is the partner. */
void hand_over_to_partner(char **words);

#endif
