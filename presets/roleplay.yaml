template: roleplay.j2
budget: 8192
