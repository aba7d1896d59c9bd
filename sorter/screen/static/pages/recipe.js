export function open(root, scope) {}
